"""The HTML reports, with their Jinja templates and thumbnails."""
