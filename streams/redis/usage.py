"""How much room a server has used, as far as it tells."""

from typing import Any


def usage(client: Any) -> dict[str, int]:
    """A server's use of memory and, for Kvrocks, of disk, in bytes. A limit of 0 is unknown."""
    info = client.info("memory")
    if "used_memory" in info:
        limit = info.get("maxmemory") or info.get("total_system_memory", 0)
        return {"used_bytes": info["used_memory"], "limit_bytes": limit}
    disk = client.info("keyspace")
    return {
        "used_bytes": info.get("used_memory_rss", 0),
        "limit_bytes": 0,
        "disk_used_bytes": disk.get("used_disk_size", 0),
        "disk_limit_bytes": disk.get("disk_capacity", 0),
    }
