"""Projects, runs, comparisons and jobs on disk."""
