"""What the threads of one process share."""

from dataclasses import dataclass

from kernelbot.service.app import GitHubApp
from kernelbot.service.config import Config
from kernelbot.service.environment import Environment
from kernelbot.service.store.database import Database


@dataclass(frozen=True)
class Service:
    environment: Environment
    config: Config
    database: Database
    app: GitHubApp

    @classmethod
    def open(cls, environment: Environment, config: Config) -> "Service":
        return cls(environment, config, Database(environment.database_url), GitHubApp(environment))
