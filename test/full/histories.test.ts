// The simulation's random sequences, fifty times as many as the quick tier plays.
process.env.DROVER_SIM_SEEDS ??= '1-10000';
await import('../sim/sequences.test.ts');
