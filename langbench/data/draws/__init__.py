"""Draws that were made elsewhere: one reader for the files of CmdStan, ArviZ, R's posterior, posteriordb and ours."""
