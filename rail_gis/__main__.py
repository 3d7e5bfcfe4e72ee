from rail_gis.cli import main

main()
