"""Study files and the plan of runs."""
