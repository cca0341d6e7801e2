"""From a specification to posterior draws. Nothing here is kept in the result."""
