"""Google Cloud's Storage, and what Cloud Monitoring tells of Pub/Sub, Cloud Tasks and the rest."""
