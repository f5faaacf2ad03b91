import type { ActionTaken } from '../../../events/bus.ts';
import { startAttached } from '../../sandbox/attached.ts';
import { collecting, reconciling, sparing } from './claims.ts';
import { holding } from './holding.ts';
import { pinning } from './images.ts';
import { createStage, type Narrator, type Scene } from './stage.ts';
import { undoing } from './undoing.ts';
import { placing, relabelling, tearingDown } from './workloads.ts';

export interface DemoOptions {
  narrator: Narrator & {
    scene(title: string): void;
    /** What a chore did in answer to an audit event. */
    action(action: ActionTaken): void;
    progress(message: string): void;
  };
  signal: AbortSignal;
  scenes?: Scene[];
  /** Milliseconds to wait for each result. */
  timeout?: number;
}

const allScenes = [
  undoing,
  holding,
  pinning,
  reconciling,
  sparing,
  collecting,
  placing,
  relabelling,
  tearingDown,
];

/** Plays the scenes in a new sandbox, where audit events wake the chores. */
export async function runDemo({
  narrator,
  signal,
  scenes = allScenes,
  timeout = 120_000,
}: DemoOptions): Promise<void> {
  const power = { isOn: true };
  const attached = await startAttached({
    intercept(_chore, _envelope, deliver) {
      if (power.isOn) deliver();
    },
    config: { teardown: { namespaces: ['preview'] } },
    signal,
    onProgress: (message) => narrator.progress(message),
    onEvent(event) {
      if (event['detail-type'] === 'Action Taken') narrator.action(event.detail);
    },
  });
  try {
    const stage = createStage(attached, narrator, { signal, timeout, power });
    for (const scene of scenes) {
      narrator.scene(scene.title);
      await scene.play(stage);
    }
  } finally {
    await attached.stop();
  }
}
