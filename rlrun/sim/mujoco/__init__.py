"""Tasks on a MuJoCo model, their two physics engines, and any model's physical parameters."""
