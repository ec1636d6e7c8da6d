import json

import scrapy
from app import identity


class Spider(scrapy.Spider):
    name = "sample"

    async def start(self):
        yield scrapy.Request(self.url)

    async def parse(self, response):
        yield {"status": response.status, **json.loads(await identity())}
