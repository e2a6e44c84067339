"""The checker: it turns a problem, states and a witness into bounds. Every bound rests on this folder alone."""
