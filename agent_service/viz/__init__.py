"""Results for people: text, charts and animations."""
