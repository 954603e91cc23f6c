name: shop
runtime: python
description: A web service, a worker and a nightly job on one image, released together
