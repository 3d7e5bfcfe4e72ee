"""Scripts that build the plugin, the sample and parts of the manual."""
