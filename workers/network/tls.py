"""TLS for DICOM, in both directions: version 1.2 or later, with the peer's certificate checked."""

import ssl

from store.settings.site import Tls


def for_receiving(settings: Tls) -> ssl.SSLContext:
    context = _context(ssl.Purpose.CLIENT_AUTH, settings)
    if settings.require_client_certificate:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def for_calling(settings: Tls) -> ssl.SSLContext:
    return _context(ssl.Purpose.SERVER_AUTH, settings)


def _context(purpose: ssl.Purpose, settings: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=settings.trusted)
    except OSError as error:
        raise ValueError(f"Wrong setting dicom.tls.trusted: {_fault(error, 'it holds no PEM certificate')}.") from None
    try:
        if settings.certificate:
            # Without a password, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        fault = _fault(error, "they are not a PEM certificate and its key without a password")
        raise ValueError(f"Wrong setting dicom.tls.certificate or dicom.tls.key: {fault}.") from None
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def _fault(error: OSError, of_content: str) -> str:
    return of_content if isinstance(error, ssl.SSLError) else str(error.strerror).lower()
