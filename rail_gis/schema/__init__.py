"""The layers, fields and asset classes of an inventory."""
