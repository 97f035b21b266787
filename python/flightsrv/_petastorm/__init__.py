"""Implements Petastorm's reader on top of ours."""
