"""Teams of LLM agents that you can test.

callboard.runtime    simulate, live, replay and explore; effects, transcripts and the journal
callboard.actors     actors, agents, models, tools and budgets
callboard.patterns   ways to coordinate a team, team files and grids
callboard.cli        the viewer and batches, from Python
"""
