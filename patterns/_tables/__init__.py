"""Tables from files, and the reading of text and YAML that team files and maps share."""
