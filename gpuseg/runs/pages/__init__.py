"""The HTML pages, with their templates and small pictures."""
