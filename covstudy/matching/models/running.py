"""Start the user's models, and hand each photo to a free copy unless its vector was kept."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from queue import SimpleQueue

from covstudy.core.arguments import ModelFunction, local_path
from covstudy.core.errors import InputError
from covstudy.imagestats.decoding import Pixels
from covstudy.matching.models.checks import ModelChanged, ModelChecks, ModelCopy, difference
from covstudy.matching.models.kept_vectors import EarlierRun, KeptVectors, photo_key
from covstudy.matching.models.model_runner import Answer, call
from covstudy.matching.models.options import ModelFile, UsersModel
from covstudy.matching.models.process import model_process

# Of a vector's length: more than single precision varies, and less than half precision.
MAX_DIFFERENCE = 1e-5
PHOTOS_PER_COPY = 2  # One in the model, and one waiting for it.


class ModelInPlace:
    """A function given from Python. It is called in turn, from the caller's thread."""

    photos_at_once = 1

    def __init__(self, name: str, function: ModelFunction) -> None:
        self.checks, self._function = ModelChecks(name), function

    def submit(self, photo: Pixels, image: str) -> Future[Answer]:
        return _finished(self.checks.answer(self._call, photo, image))

    def check(self) -> None:
        self.checks.check(self._call)

    def remove_kept_vectors(self) -> None:
        """None are kept, since nothing would tell us that the function has changed."""

    def _call(self, photo: Pixels, image: str) -> Answer:
        return call(self._function, photo.copy())


class ModelInProcesses:
    """A function in a file. A thread waits for each photo that one of its copies holds."""

    def __init__(self, name: str, model: ModelFile, study: object, stack: ExitStack) -> None:
        self.checks, self._name = ModelChecks(name), name
        self.photos_at_once = PHOTOS_PER_COPY * model.copies
        # The stack ends the processes first, which frees the threads.
        self._threads = stack.enter_context(ThreadPoolExecutor(self.photos_at_once))
        # The first copy loads alone, since it may download its weights.
        first = stack.enter_context(model_process(name, model))
        code = first.wait_until_loaded()
        others = [stack.enter_context(model_process(name, model)) for _ in range(model.copies - 1)]
        for copy in others:
            copy.wait_until_loaded()
        self._copies, self._free = [first, *others], SimpleQueue[ModelCopy]()
        for copy in self._copies * PHOTOS_PER_COPY:
            self._free.put(copy)
        self._kept = KeptVectors((study, name, str(model.file.resolve()), model.function), code)
        self._error: InputError | None = None

    def submit(self, photo: Pixels, image: str) -> Future[Answer]:
        key = photo_key(photo)
        if earlier := self._kept.run_with(key):
            return _finished(self._resumed(earlier, key, photo, image))
        return self._threads.submit(self._new, key, photo, image)

    def check(self) -> None:
        """Check every copy, once all their answers are in."""
        with self._stopping_all_copies():
            for copy in self._copies:
                self.checks.check(copy)

    def remove_kept_vectors(self) -> None:
        self._kept.remove_all()

    def _new(self, key: bytes | None, photo: Pixels, image: str) -> Answer:
        copy = self._free.get()
        try:
            with self._stopping_all_copies():
                answer = self.checks.answer(copy, photo, image)
        finally:
            self._free.put(copy)
        # A failure is not kept: it may be the first sign of a broken model.
        if key and answer.vector is not None and not self._error:
            self._kept.keep(key, answer.vector)
        return answer

    def _resumed(self, earlier: EarlierRun, key: bytes, photo: Pixels, image: str) -> Answer:
        kept = earlier.vectors[key]
        if not earlier.must_verify(key):
            earlier.n_used += 1
            return Answer("vector", vector=kept)
        answer = self._threads.submit(self._new, None, photo, image).result()
        if answer.vector is not None and difference(answer.vector, kept) <= MAX_DIFFERENCE:
            earlier.n_used += 1
            return answer
        self._kept.remove_run(earlier)
        if earlier.was_trusted:
            raise InputError(
                f"On {image}, {self._name} no longer gives the vector that an unfinished run "
                "left. That run's vectors are now removed, so run it again."
            )
        return answer

    @contextmanager
    def _stopping_all_copies(self) -> Iterator[None]:
        """After an error, make every later call end with that same one."""
        if self._error:
            raise self._error
        try:
            yield
        except InputError as error:
            self._error = self._error or error
            if isinstance(error, ModelChanged):
                self._kept.remove_all()
            raise


RunningModel = ModelInPlace | ModelInProcesses


@dataclass(frozen=True)
class RunningModels:
    by_name: dict[str, RunningModel]
    _processes: ExitStack

    def stop(self) -> list[str]:
        """End the processes, which frees their memory, and return notes on how the models ran."""
        self._processes.close()
        return [note for model in self.by_name.values() for note in model.checks.notes()]

    def remove_kept_vectors(self) -> None:
        for model in self.by_name.values():
            model.remove_kept_vectors()


@contextmanager
def start_models(
    models: Sequence[UsersModel], command: str, source: object
) -> Iterator[RunningModels]:
    """Load the models. A later run of the same `command` on the same `source` resumes this one."""
    study = command, str(local_path(source).resolve()) if isinstance(source, str | PathLike) else ""
    with ExitStack() as stack:
        running: dict[str, RunningModel] = {
            model.name: ModelInProcesses(model.name, model.source, study, stack)
            if isinstance(model.source, ModelFile)
            else ModelInPlace(model.name, model.source)
            for model in models
        }
        yield RunningModels(running, stack)


def _finished(answer: Answer) -> Future[Answer]:
    future: Future[Answer] = Future()
    future.set_result(answer)
    return future
