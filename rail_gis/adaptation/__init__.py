"""Classifiers fitted to review decisions, which score the undecided assets again."""
