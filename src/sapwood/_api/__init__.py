"""The public `Model`: the fitted model together with its descriptions and exports."""
