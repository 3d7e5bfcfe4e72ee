"""Planning rules, one module for each rule family."""
