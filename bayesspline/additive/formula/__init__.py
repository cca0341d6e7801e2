"""From a formula's text to its terms, and to expressions that give the same at any rows."""
