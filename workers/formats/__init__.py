"""Reading slides and photographs, and writing tables and reports."""
