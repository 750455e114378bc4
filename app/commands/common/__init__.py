"""What several commands share: options, argument parsers and printing."""
