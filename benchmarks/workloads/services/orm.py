"""FastAPI with a middleware, SQLAlchemy's ORM and asyncpg, on PostgreSQL."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from benchmarks import databases
from benchmarks.job import Job
from benchmarks.workloads.apps.fastapi_app import new_app
from benchmarks.workloads.services.load import measure_service

OWNERS, ITEMS_EACH = 10, 5
sessions = async_sessionmaker[AsyncSession]()
app = new_app()


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(primary_key=True)
    owner: Mapped[int] = mapped_column(index=True)
    name: Mapped[str]


class ItemOut(BaseModel, from_attributes=True):
    id: int
    name: str


async def open_session() -> AsyncIterator[AsyncSession]:
    async with sessions() as session:
        yield session


@app.get("/items/{owner}", response_model=list[ItemOut])
async def items(owner: int, session: Annotated[AsyncSession, Depends(open_session)]) -> list[Item]:
    return list(await session.scalars(select(Item).where(Item.owner == owner).order_by(Item.id)))


async def serve(job: Job) -> None:
    numbers = range(OWNERS * ITEMS_EACH)
    expected = [{"id": n, "name": f"item {n}"} for n in numbers if n % OWNERS == 7]
    with databases.postgresql() as url:
        url = url.replace("postgresql:", "postgresql+asyncpg:")
        # Overflow connections are closed after each use, and opening one would cost the most.
        engine = create_async_engine(url, pool_size=15, max_overflow=0)
        sessions.configure(bind=engine)
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with sessions.begin() as session:
            session.add_all(Item(id=n, owner=n % OWNERS, name=f"item {n}") for n in numbers)
        await measure_service(job, app, json.dumps(expected, separators=(",", ":")))
        await engine.dispose()
