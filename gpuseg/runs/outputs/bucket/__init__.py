"""OUT on S3. The run works in a local stand-in for the prefix, which is published with conditional writes."""
