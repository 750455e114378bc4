"""Keys that start with a project's name. Its length comes first, since it may hold any text."""


def project_key(project: str, rest: str = "") -> bytes:
    return f"{len(project)}:{project}:{rest}".encode()


def project_in(key: bytes) -> str:
    length, rest = key.decode().split(":", 1)
    return rest[: int(length)]
