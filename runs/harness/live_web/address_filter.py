"""SSRF protection for web_fetch: connections are allowed only to public IP addresses."""

import ipaddress
import socket

from aiohttp import AddrInfoType

# An IPv6 address in one of these networks represents the IPv4 address in its last four bytes.
IPV4_EMBEDDING_NETWORKS = [ipaddress.ip_network("::ffff:0:0/96"), ipaddress.ip_network("64:ff9b::/96")]
GLOBAL_UNICAST_NETWORK = ipaddress.ip_network("2000::/3")
IETF_PROTOCOL_NETWORK = ipaddress.ip_network("192.0.0.0/24")
# Azure serves host metadata from this address, which is in public address space.
BLOCKED_ADDRESSES = {ipaddress.ip_address("168.63.129.16")}


def is_public_address(address_text: str) -> bool:
    """Return whether `address_text` is a globally routable unicast IPv4 or IPv6 address."""
    try:
        address = ipaddress.ip_address(address_text)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in IPV4_EMBEDDING_NETWORKS):
            return is_public_address(str(ipaddress.IPv4Address(address.packed[-4:])))
        if address not in GLOBAL_UNICAST_NETWORK or address.sixtofour or address.teredo:
            return False
    elif address in IETF_PROTOCOL_NETWORK:
        return False
    return address.is_global and not address.is_multicast and address not in BLOCKED_ADDRESSES


def create_public_socket(address_info: AddrInfoType) -> socket.socket:
    """Create a socket for `address_info`, or raise PermissionError if its address is not public.

    aiohttp calls this with the resolved address of every connection, so neither a redirect nor DNS rebinding
    can bypass the check.
    """
    family, socket_type, protocol, _, socket_address = address_info
    if not is_public_address(str(socket_address[0])):
        raise PermissionError(0, "only public addresses can be fetched")
    return socket.socket(family, socket_type, protocol)
