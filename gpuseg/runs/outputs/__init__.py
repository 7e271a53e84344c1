"""The output folder's books: names, lock, journal, the plan of a resumed run, and tables."""
