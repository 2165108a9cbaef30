"""The CmdStan engine: its toolchain, the build cache, and runs."""
