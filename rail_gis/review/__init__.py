"""The review queue, review decisions and grade-mark confirmation."""
