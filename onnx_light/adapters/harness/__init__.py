"""Drives an adapter, in the measuring process or in a guest of another interpreter."""
