"""Reading an asset register and locating its rows. The entry point is `loading.load_register`."""
