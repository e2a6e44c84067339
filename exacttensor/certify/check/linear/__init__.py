"""The checker for Hu = f: enclosures of ⟨f, u⟩, and with them of the error in the energy norm."""
