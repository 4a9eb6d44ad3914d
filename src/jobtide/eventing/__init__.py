"""Send CloudEvents to where CloudEventSources say."""
