"""How good a policy is: scores from episodes, estimates from logs, and exact values from models."""
