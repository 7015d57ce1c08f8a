"""What happens to files."""


def deleted(file):
    file.unlink()


def truncated(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def flipped(file):
    """In JSON it is a bit of a value in `attrs`, which leaves a file that parses."""
    content = bytearray(file.read_bytes())
    place = len(content) // 2
    if file.suffix == ".json":
        start = content.index(b'"attrs"')
        place = next(at for at in range(start, len(content)) if content[at] in b"23456789op")
    content[place] ^= 1
    file.write_bytes(content)


DAMAGES = [deleted, truncated, flipped]
