"""Running a pipeline, and keeping its history."""
