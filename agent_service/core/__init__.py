"""What every learner shares: steps, the Policy and Learner interfaces, and exploration."""
