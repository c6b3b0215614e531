"""`deltaomics alert`."""

from service.cli.options import HomeOption
from service.cli.output import fail


def alert(home: HomeOption = None) -> None:
    """Send a test alert to the webhook and the e-mail addresses in the settings."""
    from service.operations.alerts import UNSENT, channels
    from service.runtime.site import as_served
    from store.home import Home

    found, faults = channels(as_served(Home.at(home))), []
    for name, send in found.items():
        try:
            send(["This is a test."])
            print(f"Sent by {name}.")
        except UNSENT as error:
            faults.append(f"Not sent by {name}: {str(error).rstrip('.')}.")
    if faults or not found:
        fail(" ".join(faults) or "The settings have neither alerts.webhook nor alerts.email.")
