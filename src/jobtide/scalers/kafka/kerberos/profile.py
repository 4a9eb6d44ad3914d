"""Reads a tenant's krb5.conf, and writes the one that the library gets.

The library would load the files and plug-ins that a profile names, and connect to any host that
the profile or DNS gives. So it gets only plain settings, and addresses that have been checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jobtide.net import Address
from jobtide.scalers.common.dsn import DsnError, parse_address

NAME = r"[\w.-]+"
_MOST_KDCS = 64
_PASSED_ON = frozenset(
    (
        *("default_tkt_enctypes", "default_tgs_enctypes", "permitted_enctypes"),
        *("allow_rc4", "allow_des3", "canonicalize", "clockskew", "udp_preference_limit"),
    )
)
_NO_DNS = ("dns_lookup_kdc", "dns_lookup_realm", "dns_uri_lookup", "dns_canonicalize_hostname")


class Profile(NamedTuple):
    kdcs: list[tuple[str, Address]]
    """Each with its realm."""
    defaults: dict[str, str]
    domains: dict[str, str]

    def text(self, realm: str, addresses: Iterable[tuple[str, Address]]) -> str:
        """With these addresses in place of the KDCs' names."""
        fixed = {"default_realm": realm, "qualify_shortname": '""'}
        realms: dict[str, str] = {}
        for name, address in addresses:
            realms[name] = f"{realms.get(name, '')}kdc = {address}\n"
        sections: dict[str, Mapping[str, str]] = {
            "libdefaults": self.defaults | fixed | dict.fromkeys(_NO_DNS, "false"),
            "realms": {name: f"{{\n{kdcs}}}" for name, kdcs in realms.items()},
            "domain_realm": self.domains,
        }
        # The library would take a name such as `include` at the start of a line for a directive.
        return "".join(
            f"[{section}]\n" + "".join(f" {key} = {value}\n" for key, value in pairs.items())
            for section, pairs in sections.items()
        )


def parse(text: str) -> Profile:
    """Raises DsnError."""
    profile, section, realm = Profile([], {}, {}), "", ""
    for line in text.splitlines():
        line = re.split("[#;]", line)[0].strip()
        key, _, value = (part.strip() for part in line.partition("="))
        if line.startswith("["):
            section = line.strip("[] ")
        elif not re.fullmatch(NAME, key, re.ASCII):
            continue
        elif section == "realms" and value == "{":
            realm = key
        elif section == "realms" and key == "kdc" and realm:
            profile.kdcs.append((realm, parse_address(re.sub("^(tcp|udp)/", "", value), 88)))
        elif section == "domain_realm" and re.fullmatch(NAME, value, re.ASCII):
            profile.domains[key] = value
        elif section == "libdefaults" and key in _PASSED_ON and re.fullmatch(r"[\w ,+-]+", value):
            profile.defaults[key] = value
    if len(profile.kdcs) > _MOST_KDCS:
        raise DsnError(f"names over {_MOST_KDCS} KDCs; keep those of the realms in use")
    return profile
