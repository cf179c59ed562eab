"""Lock files, which pin the snapshot of each dataset that a project reads."""
