"""Stable-Baselines3 learns through Stepwire: pip install 'stepwire[sb3]', then run this."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

from stepwire.sb3 import ServedVecEnv

envs = VecMonitor(ServedVecEnv("gym:CartPole-v1", 16))
model = PPO("MlpPolicy", envs, n_steps=64, batch_size=256, gamma=0.98, learning_rate=1e-3, seed=0)
model.learn(60_000)
print("mean return", evaluate_policy(model, envs, n_eval_episodes=16)[0])
envs.close()
