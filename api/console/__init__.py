"""The files of the console, which `foldbox.http.console` serves as they are."""
