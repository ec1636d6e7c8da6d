"""Services as people run them: hundreds of requests in flight, each waiting for something."""
