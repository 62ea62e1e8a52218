"""Where steps come from: environment services, recordings, click logs and live traffic."""
