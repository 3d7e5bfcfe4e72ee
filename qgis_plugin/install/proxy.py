"""Conversion of the QGIS proxy settings to environment variables for pip."""

from __future__ import annotations

from urllib.parse import quote, urlsplit

from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy, QNetworkProxyQuery

_EXTERNAL_URL = "https://example.org/"  # never requested; only used to select the proxy


def get_proxy_variables() -> dict[str, str]:
    """Return the proxy variables.

    Call on the main thread, because QGIS may prompt for its master password.
    """
    network = QgsNetworkAccessManager.instance()
    network.setupDefaultProxyAndCache()
    proxy = network.proxyFactory().queryProxy(QNetworkProxyQuery(QUrl(_EXTERNAL_URL)))[0]
    if not proxy.hostName():
        return {}
    scheme = "socks5" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    credentials = (
        f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    )
    proxy_url = f"{scheme}://{credentials}{proxy.hostName().removeprefix('http://')}:{proxy.port()}"
    bypassed_hosts = ",".join(urlsplit(url).hostname or url for url in network.noProxyList() if url)
    variables = {"http_proxy": proxy_url, "https_proxy": proxy_url, "no_proxy": bypassed_hosts}
    return variables | {name.upper(): value for name, value in variables.items()}
