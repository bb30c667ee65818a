"""What a coalescent predicts: exactly where there is a formula, and otherwise by simulation."""
