"""Processing algorithms for the engine's commands, generated from commands.json."""
